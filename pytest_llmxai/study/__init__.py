"""The study file as frozen, typed values, and the errors that a user can mend."""

import os

File = str | os.PathLike[str]
SUFFIX = ".llmxai.toml"
DEFAULT_STORE, DEFAULT_REPORT = ".llmxai", "llmxai-report"
