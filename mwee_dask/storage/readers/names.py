"""Names, in lower case, that tell what a column or an array holds."""

import re

ID_NAME = re.compile(r"(.*[ _.-])?(id|uuid)|idx|index|key|name|file|filename|path|row|unnamed: \d+|level_0")
LABEL_NAME = re.compile(
    r"(.*[ _.-])?(label|class|target|cluster|category|truth|group|subject|digit|gnd|gt)(e?s)?([ _.-]?id)?|y"
)
WAVELENGTH_NAME = re.compile(r"(cent(er|re|ral)_)?wavelengths?|wvl|wl")
