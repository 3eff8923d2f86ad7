"""Names, in lower case, that tell what a column or an array holds."""

import re

ID_NAME = re.compile(r"(.*[ _.-])?(id|uuid)|idx|index|key|name|file|filename|path|row|unnamed: \d+|level_0")
LABEL_NAME = re.compile(
    r"(.*[ _.-])?(label|class|target|cluster|category|truth|group|subject|digit|gnd|gt)(e?s)?([ _.-]?id)?|y"
)
#: Masks of tracked points: true where they are in view, or where they are not.
SHOWN_NAME = re.compile(r"(pred_?|is_?)?(vis(ible|ibility|ibilities|ibs)?|valids?|seen|observed|mask)(_.*)?")
HIDDEN_NAME = re.compile(r"(pred_?|is_?)?(occ|occluded|occlusions?|hidden|invisible|missing)(_.*)?")
WAVELENGTH_NAME = re.compile(r"(cent(er|re|ral)_)?wavelengths?|wvl|wl")
