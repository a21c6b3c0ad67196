"""Each notebook runs from top to bottom, and its text's claims hold."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

CLAIMS = {
    "1-auto-or-published": """
runs = pd.DataFrame([result.attrs for result in results.values()]).groupby("method")
assert runs["converged"].mean().to_dict() == {"auto": 1, "published": 0}
assert runs["log_evidence"].std()["auto"] < 0.03 < runs["log_evidence"].std()["published"]
""",
    "2-two-spectral-regions": """
for result, line in ((crowded, 609.3), (sparse, 2447.7)):
    assert abs(result["peaks"]["energy"] - line).min() < 0.3
""",
    "3-counts-to-source": """
low, _, high = jaxrecon.summarise(result)["parameters"]["lon"]["quantiles"]
assert low < 128.6 < high
""",
    "4-numpyro-and-optax": """
assert abs(ours.mean() - theirs.mean()) < 0.2 * ours.std()
assert abs(position[1] - ours.mean()) < ours.std()
""",
    "5-batches": """
assert (table["status"] == "done").all()
assert [one.attrs["log_evidence"] for one in alone] == list(table["log_evidence"].head())
""",
}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook(path, tmp_path):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    figures = sum("plots.plot_" in cell.source for cell in notebook.cells)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == figures
