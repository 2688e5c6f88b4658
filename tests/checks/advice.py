"""What the checks find, whatever its outcome, and without the wording."""

import re
import warnings

import cocobridge as cb


def despite_stops(function, *inputs, **options):
    """Call a public function. If it stops, call it again with those codes allowed, so that they become warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cb.InputWarning)
        try:
            return function(*inputs, **options)
        except cb.InputError as error:
            if not (codes := re.findall(r"\[([a-z]+(?:-[a-z]+)*)\] ", str(error))):
                raise
            return function(*inputs, **options, allow=codes)


def evaluate_anyway(gt, results, **options):
    return despite_stops(cb.evaluate, gt, results, **options)


def advice(gt, results, **options):
    """Return the fix of each stop and warning by its code, and "note" for each note. A poor model is no fault."""
    result = evaluate_anyway(gt, results, **options)
    warned = {each.code: each.fix for each in result.warnings if each.code != "at-chance"}
    return {each.code: "note" for each in result.notes} | warned
