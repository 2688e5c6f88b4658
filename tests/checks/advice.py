"""What the checks advise, without the wording."""

import warnings

import cocobridge as cb


def advice(gt, results, **options):
    """Return each warning's fix by its code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cb.InputWarning)
        return {warning.code: warning.fix for warning in cb.evaluate(gt, results, **options).warnings}
