"""Errors that a user can act on. Each message names the cause and the remedy."""

import importlib.util

EXAMPLES = 3  # of bad entries, in a message


class MfsparkError(Exception):
    """The command line prints these without a stack trace."""


class SettingError(MfsparkError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class InputError(MfsparkError, ValueError):
    """The data cannot be read or trained on."""


class TrainingError(MfsparkError):
    """Training diverged."""


class StoreError(MfsparkError):
    """A location cannot be read or written as a model."""


class GateError(StoreError):
    """A version was saved, but refused as the current one."""


class SetupError(MfsparkError):
    """Something that the job needs is not installed or not configured."""


def require(*modules: str, extra: str = "spark") -> None:
    """Stop unless these modules of the extra are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SetupError(
                f"The Python package {module} is not installed. Install mfspark with its {extra} "
                f"extra: run  pip install '.[{extra}]'  in the mfspark folder."
            )
