"""Print the requirements in setup.cfg without lower bounds, for a Python older than `python_requires`."""

import configparser
import re
from pathlib import Path

config = configparser.ConfigParser()
config.read(Path(__file__).parents[1] / "setup.cfg", "utf-8")
print(re.sub(r">=[\w.]+,?", "", config["options"]["install_requires"]).strip())
