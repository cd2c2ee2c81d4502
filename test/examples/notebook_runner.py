"""Runs the example notebook, and Node where its reader is told to. Prints what Node and the last cell showed."""

import json
import os
import re
import subprocess
import sys

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

folder, *node = sys.argv[1:]
os.environ.update(IPYTHONDIR=folder, JUPYTER_DATA_DIR=folder)
notebook = nbformat.read("examples/notebook/fit.ipynb", as_version=4)
report = {}


def before_cell(cell, cell_index):
    if cell.id == "run-node":
        name = re.search(r'connect\("(.+?)"\)', notebook.cells[1].outputs[0].text)[1]
        command = [*node, "examples/notebook/main.ts", name, f"{folder}/fit.png"]
        report["node"] = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout


manager = AsyncKernelManager(transport="ipc", ip=f"{folder}/socket")
NotebookClient(notebook, manager, timeout=60, on_cell_start=before_cell).execute(cleanup_kc=True)
print(json.dumps({**report, "outputs": notebook.cells[-1].outputs}))
