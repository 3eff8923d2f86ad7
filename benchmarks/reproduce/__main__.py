"""Reproduce both papers' experiments and write them up in papers.md.

python -m benchmarks.reproduce --data FOLDER [--cache FILE] [PART ...]
"""

import argparse
from pathlib import Path
from string import Template

from benchmarks.datasets import DEFAULT_FOLDER, Data
from benchmarks.reproduce import entropy, faces, motion, poster
from benchmarks.reproduce.cells import Cells

HERE = Path(__file__).resolve().parent
PARTS = {
    part.__name__: part
    for part in (
        entropy.figure_4,
        faces.table_1,
        faces.figures_7_and_8,
        motion.table_2,
        motion.cass_motion,
        poster.cass_faces,
        poster.cass_digits,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.reproduce",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help=f"print these and write no page: {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="laid out as docs/papers.md says")
    parser.add_argument("--cache", type=Path, help="a file of results to resume from and add to")
    parser.add_argument(
        "--docs", type=Path, default=HERE.parents[1] / "docs", help="where the page and plots go"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")

    pieces: dict[str, str] = {}
    try:
        cells = Cells(Data(options.data), options.cache)
        for name in options.parts or PARTS:
            pieces |= PARTS[name](cells, options.docs / "images")
    except FileNotFoundError as error:
        parser.exit(2, f"{error.filename or error} is missing; docs/papers.md says where to get the data\n")
    if options.parts:
        print(*pieces.values(), sep="\n\n")
    else:
        page = options.docs / "papers.md"
        page.write_text(Template((HERE / "page.md").read_text("utf-8")).substitute(pieces), "utf-8")
        print(f"Wrote {page}")


if __name__ == "__main__":
    main()
