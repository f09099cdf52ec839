"""The exceptions and warnings that Riata raises."""


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


class ConvergenceWarning(UserWarning):
    """A fit ended with its certificate above the tolerance."""
