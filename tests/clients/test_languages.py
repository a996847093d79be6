"""Runs the driver tests and the examples of Node.js, Java, Go, Ruby, PHP and Rust."""

import os
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from support import ROOT
from support_examples import check_example, check_reconnects_on_silence

TESTS = "tests/clients"
EXAMPLE_LANGUAGES = ["node", "java", "go", "ruby"]
# Debian keeps lib/pq in a GOPATH.
GO_ENVIRONMENT = {
    "GO111MODULE": "off",
    "GOPATH": "/usr/share/gocode",
    "CGO_ENABLED": "0",
    "GOCACHE": str(ROOT / "target/clients/go-cache"),
}
# Unlike the other drivers, lib/pq insists on TLS unless it is told otherwise.
LIB_PQ_WITHOUT_TLS = {"PGSSLMODE": "disable"}
# Under pytest's own limit, so that a program that hangs still shows its output.
PROGRAM_SECONDS = 150


def run(command: list[str], env: dict[str, str]) -> None:
    subprocess.run(command, cwd=ROOT, env=os.environ | env, timeout=PROGRAM_SECONDS, check=True)


@cache
def java_command(build_dir: Path) -> list[str]:
    build = [f"{TESTS}/java/build", build_dir]
    class_path = subprocess.check_output(build, cwd=ROOT, text=True).strip()
    # These runs are too short to repay the optimising compiler.
    return ["java", "-XX:TieredStopAtLevel=1", "--class-path", class_path]


@cache
def go_example(build_dir: Path, program: str) -> list[str]:
    binary = str(build_dir / program)
    run(["go", "build", "-o", binary, f"./examples/go/{program}"], GO_ENVIRONMENT)
    return [binary]


@pytest.fixture(scope="session")
def build_dir(tmp_path_factory) -> Path:
    """One for each pytest process, so that none runs a file that another is writing."""
    return tmp_path_factory.mktemp("build")


@pytest.fixture
def example(build_dir) -> Callable[[str, str], list[str]]:
    def command(language: str, program: str) -> list[str]:
        match language:
            case "java":
                return [*java_command(build_dir), program.capitalize()]
            case "go":
                return go_example(build_dir, program)
            case "rust":
                return [str(Path(os.environ["JOBWIRE_BIN"]).parent / "examples" / program)]
            case _:
                extension = {"node": "js", "ruby": "rb"}[language]
                return [language, f"examples/{language}/{program}.{extension}"]

    return command


@pytest.mark.parametrize(
    "script", ["node/pg.test.js", "node/postgres-js.test.js", "ruby/pg_test.rb", "php/pdo_test.php"]
)
def test_script(server, script):
    run([Path(script).parent.name, f"{TESTS}/{script}"], {"JOBWIRE_URL": server.url})


@pytest.mark.parametrize(
    "script", ["node/secure.test.js", "ruby/secure_test.rb", "php/secure_test.php"]
)
def test_script_logs_in_securely(secure_server, script):
    run([Path(script).parent.name, f"{TESTS}/{script}"], {"JOBWIRE_URL": secure_server.url})


@pytest.mark.parametrize("suite", ["StatementsTest", "SessionsTest", "MetaDataTest"])
def test_java(server, build_dir, suite):
    junit = [*java_command(build_dir), "org.junit.runner.JUnitCore"]
    run([*junit, suite], {"JOBWIRE_URL": server.url})


def test_java_logs_in_securely(secure_server, build_dir):
    junit = [*java_command(build_dir), "org.junit.runner.JUnitCore"]
    run([*junit, "SecureTest"], {"JOBWIRE_URL": secure_server.url})


def test_go(server):
    env = GO_ENVIRONMENT | LIB_PQ_WITHOUT_TLS | {"JOBWIRE_URL": server.url}
    run(["go", "test", "-count=1", "-vet=off", f"./{TESTS}/go"], env)


def test_go_logs_in_securely(secure_server):
    env = GO_ENVIRONMENT | {"JOBWIRE_URL": secure_server.url}
    run(["go", "test", "-count=1", "-vet=off", "-tags=secure", f"./{TESTS}/go"], env)


@pytest.mark.parametrize("language", [*EXAMPLE_LANGUAGES, "rust"])
def test_example(server, example, language):
    env = LIB_PQ_WITHOUT_TLS if language == "go" else None
    check_example(server, example(language, "producer"), example(language, "worker"), env)


@pytest.mark.parametrize("language", EXAMPLE_LANGUAGES)
def test_example_with_password_and_tls(secure_server, example, language):
    check_example(secure_server, example(language, "producer"), example(language, "worker"))


def test_example_workers_reconnect_on_silence(server, example):
    workers = [example(language, "worker") for language in [*EXAMPLE_LANGUAGES, "rust"]]
    check_reconnects_on_silence(server, workers, LIB_PQ_WITHOUT_TLS)
