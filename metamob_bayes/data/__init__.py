"""From a user's table to checked arrays: reading, roles, row selection and frozen codings."""

from metamob_bayes.data.arms import Arms
from metamob_bayes.data.audit import Audit
from metamob_bayes.data.coding import Coding
from metamob_bayes.data.flags import Flag
from metamob_bayes.data.imputations import Imputations
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.new_data import as_frame
from metamob_bayes.data.reading import read_ipd
from metamob_bayes.data.roles import Roles, offset_of
from metamob_bayes.data.sample import LeftOut, Sample, select

__all__ = [
    "IPD",
    "Arms",
    "Audit",
    "Coding",
    "Flag",
    "Imputations",
    "LeftOut",
    "Roles",
    "Sample",
    "as_frame",
    "offset_of",
    "read_ipd",
    "select",
]
