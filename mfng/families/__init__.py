"""Protein and RNA families. This layer registers with the core, which never imports it."""

from mfng import formats
from mfng.families import fasta, fitting, parameters  # noqa: F401  (fitting registers itself)
from mfng.families.alignment import Alignment
from mfng.families.reading import SUFFIXES

formats.DATASETS.update(dict.fromkeys(SUFFIXES, Alignment))
formats.SAMPLE_WRITERS.update(dict.fromkeys(fasta.SUFFIXES, fasta.sample_writer))
formats.MODEL_READERS[".dat"] = parameters.read_parameters
formats.MODEL_WRITERS[".dat"] = parameters.write_parameters
