"""Random tables, and the many ways in which programs and people write them."""

import csv
import io

import numpy as np
import pandas as pd

WORDS = ["Zürich", "New York", "café, noir", 'say "hi"', "a;b", "red", "€ zone"]
NAMES = ["größe", "net income", "age (y)", "a, b", "rate", "n", "x1"]


def random_table(generator):
    """A frame, and the decimals that each of its columns is written with."""
    rows, frame, places = generator.integers(4, 40), {}, {}
    for name in generator.permutation(NAMES)[: generator.integers(1, 6)]:
        kind, places[name] = generator.integers(4), generator.integers(4)
        if kind == 0:
            frame[name] = generator.choice(generator.choice(WORDS, 3), rows).astype(object)
        elif kind == 1:
            frame[name], places[name] = 1.0 * generator.integers(2, size=rows), 0
        else:
            scale = 10.0 ** generator.integers(0, 7)
            frame[name] = (scale * generator.normal(1, 1, rows)).round(places[name]) + 0.0
    frame = pd.DataFrame(frame)
    gaps = (generator.random(frame.shape) < 0.1) & (np.arange(frame.shape[1]) > 0)
    return frame.mask(gaps & (np.arange(rows) > 1)[:, None]), places


def write(frame, places, generator):
    """The file's bytes, and the choices that were made."""

    def pick(*options):
        return options[generator.integers(len(options))]

    separator, decimal = pick(",,", ",.", ",.", ";,", ";,", ";.", "\t.", "\t,", "|.", " .")
    grouping = pick("", "", "", " ", "\xa0", "'", ",."[decimal == ","])
    if frame.shape[1] == 1:  # nothing tells one column from two but its quotes
        separator = ";" if "a;b" in frame.to_numpy(object) else ","
        separator = "," if "café, noir" in frame.to_numpy(object) or "a, b" in frame else separator
    if grouping == "." and separator != ";":  # there three decimals are three decimals
        grouping = ""
    affixes = {name: pick("{}", "{}", "{}", "{}%", "${}", "{} €") for name in frame}
    missing, trim = pick("", "NA", "NaN", "?") or "NA" * (separator == " "), pick(False, True)

    def cell(name, value):
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else missing
        text = f"{value:,.{places[name]}f}"
        text = text.rstrip("0").rstrip(".") if trim and places[name] else text
        return affixes[name].format(text.translate({44: grouping, 46: decimal}))

    stream, ending = io.StringIO(), pick("\n", "\r\n")
    stream.write(pick("", "", "", "# exported\n", "Survey of 1994\n\n") * (frame.shape[1] > 1))
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(stream, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([list(frame), *(map(cell, frame, row) for row in frame.to_numpy(object))])
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    return (stream.getvalue() + pick("", ending)).encode(encoding), separator, decimal, grouping
