# Installs every requirement into the Python that `python:` chose.
export PIP_ROOT_USER_ACTION=ignore PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
"$PYTHON" --version
"$PYTHON" -m pip install --progress-bar off --prefer-binary -r /lab/site/host.txt -r /lab/site/target.txt
