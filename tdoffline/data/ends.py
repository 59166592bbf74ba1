"""What a row's flags say about the end of its episode."""

import numpy as np

from tdoffline.core.arrays import Codes
from tdoffline.data import values
from tdoffline.data.columns import Roles
from tdoffline.data.rows import TRUNCATED
from tdoffline.data.table import Batch

FLAGS = ("terminated", "truncated", "done")


def flagged_ends(batch: Batch, roles: Roles) -> Codes:
    """TERMINATED, TRUNCATED or 0, as far as the flags in `batch` say."""
    read = (role for role in FLAGS if role in roles and roles[role][0] in batch.frame)
    flag = {role: values.flags(batch, roles[role][0]) for role in read}
    if "done" in flag:
        if "terminated" in flag:
            flag.setdefault("truncated", flag["done"])
        else:
            flag["terminated"] = flag["done"] & ~flag.get("truncated", np.False_)
    terminated = flag["terminated"] if "terminated" in flag else np.zeros(len(batch.frame), bool)
    end = terminated.view(np.uint8)
    if "truncated" in flag:
        end = end | (flag["truncated"] > terminated).view(np.uint8) * np.uint8(TRUNCATED)
    return end
