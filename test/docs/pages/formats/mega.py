from pathlib import Path

from jobs import Model
from training import adam

import tensorspan

model = Model()
Path("out").mkdir()
