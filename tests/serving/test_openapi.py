import shutil
import subprocess
import sys

import httpx

from tests.serving.server import Server

# Left out: positive_data_acceptance. A schema can't say which channels are trained, which values are times, or that
# an integer must be written without a fraction.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    "negative_data_rejection,unsupported_method,ignored_auth"
)


def test_schemathesis_finds_the_document_true(trained_folder, tmp_path):
    folder = shutil.copytree(trained_folder, tmp_path / "data")
    with Server(folder, "--config", folder / "fyke.toml", env={"FYKE_SERVE__API_KEY": "key"}) as server:
        flags = f"--checks {CHECKS} --phases fuzzing --max-examples 25 --seed 1 --suppress-health-check all".split()
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *flags]
        run = subprocess.run(
            [*command, "-H", "Authorization: Bearer key"], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert "Tested: 7" in run.stdout


def test_the_document_names_the_installations_scenarios(server):
    schemas = httpx.get(f"{server.url}/openapi.json").json()["components"]["schemas"]
    assert schemas["RecallRequest"]["properties"]["scenario"]["enum"] == ["home", "plain", "live", None]
