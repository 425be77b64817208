python3 -m venv .
bin/pip install --quiet uv
bin/uv pip install --quiet --python bin/python -r requirements.txt
