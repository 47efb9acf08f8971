"""Checks on a command's outputs, made before any work."""

from pathlib import Path

from catmc.errors import InputError


def check_outputs(outputs: list[str | None], inputs: list[str | None], remedy: str = "") -> None:
    """Refuse, before any work, an output that cannot be written or that is another file here."""
    taken = [Path(path) for path in inputs if path not in (None, "-") and path]
    if outputs.count("-") > 1:
        raise InputError("Only one output can go to standard output. Name a file with -o.")
    for output in (Path(path) for path in outputs if path is not None and path != "-"):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Give the name of a file.")
        if not output.resolve().parent.is_dir():
            raise InputError(f"The folder of {output} does not exist. Create it first.")
        for other in taken:
            both = output.is_file() and other.is_file()
            if output.samefile(other) if both else output.resolve() == other.resolve():
                raise InputError(
                    f"Writing {output} would replace a file that this command also uses. "
                    f"Choose another name{remedy}."
                )
        taken.append(output)
