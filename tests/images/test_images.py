"""Other distributions' images, and `lab run` in an engine. The registry and the engines are real."""

import hashlib
import json
import os
import platform
import re
import secrets
import subprocess
import tarfile

import docker
import pytest

from lab.images.definition import Definition
from lab.images.image import ImageRequest
from lab.images.installer import sources_line
from lab.runtimes import tarballs
from lab.targets.platform import Platform
from tests.hosts.outcomes import essence
from tests.runtimes import servers
from tests.runtimes.bench import Bench
from tests.support import processes_naming, wait_until

OWN = platform.machine()


def write_archive(root, path):
    """As `docker save` would."""
    layer = path.with_name("layer.tar")
    tarballs.pack({".": root}, layer)
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[OWN],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/sbin:/usr/bin", "FLAVOUR=small"]},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{hashlib.sha256(layer.read_bytes()).hexdigest()}"],
        },
    }
    path.with_name("config.json").write_text(json.dumps(config))
    path.with_name("manifest.json").write_text('[{"Config": "config.json", "Layers": ["layer.tar"]}]')
    with tarfile.open(path, "w") as tar:
        for name in ("manifest.json", "config.json", "layer.tar"):
            tar.add(path.with_name(name), name)
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A Debian with apt and nothing else."""
    with Bench("sandbox") as bench, bench.cache.scratch() as folder:
        image = bench.images.get(
            ImageRequest(definition=Definition(name="small", suite="trixie"), platform=Platform.of(OWN, OWN))
        )
        subprocess.run(["cp", "-al", image.layers[0], folder / "root"], check=True)
        (folder / "root/etc/apt/sources.list").write_text(sources_line(image.definition))
        return write_archive(folder / "root", tmp_path_factory.mktemp("image") / "small.tar")


@pytest.fixture(scope="module")
def reference(archive, tmp_path_factory):
    with servers.registry(tmp_path_factory.mktemp("registry")) as address:
        reference = f"docker://{address}/small:trixie"
        subprocess.run(
            ["skopeo", "copy", "-q", "--dest-tls-verify=false", f"docker-archive:{archive}", reference],
            check=True,
        )
        yield reference


def uses(image, command, more=""):
    return f"image: '{image}'\ntargets: [{OWN}]\nchecks: {{name: a, run: '{command}'}}\n{more}"


def test_a_registrys_image_is_pinned_takes_packages_and_runs_alike_in_docker(lab, reference, engines):
    text = uses(reference, "test $FLAVOUR = small && ! which gcc && hello", "packages: [hello]")
    run = lab.run(text)
    assert run.status == 0, run
    (image,) = run.results["images"]
    assert re.fullmatch(r"docker://127\.0\.0\.1:\d+/small.*@sha256:[0-9a-f]{64}", image["name"])
    assert any(name.startswith("hello:") for name in image["packages"])
    contained = lab.run("scenario.yaml", "--runtime", "docker", env={"DOCKER_HOST": engines("docker")})
    assert (essence(contained), contained.results["images"]) == (essence(run), [image])


def test_an_image_without_a_cross_compiler_or_without_a_tag_is_exit_2(lab, reference):
    run = lab.run(uses(reference, "true"), "--target", "s390x")
    assert run.status == 2 and "build_mode: emulated" in run.stderr, run
    assert lab.run(uses(reference.replace("trixie", "none"), "true")).status == 2


def test_a_registry_that_does_not_answer_is_the_labs_trouble(lab):
    assert lab.run(uses(f"docker://127.0.0.1:{servers.free_port()}/small", "true")).status == 3


def test_an_archive_travels_in_the_bundle(lab, make_lab, archive):
    run = lab.run(uses(archive, "test $FLAVOUR = large"))
    assert run.status == 1 and "small.tar@sha256:" in run.results["images"][0]["name"], run
    assert lab("bundle", run.folder, "--out", "run.tar.gz").status == 0
    assert "Reproduced" in make_lab()("repro", lab.folder / "run.tar.gz").stdout


def test_a_dockerfile_is_built_without_an_engine_and_follows_its_files(lab, reference):
    lab.write(
        "image/Dockerfile",
        f"""
        ARG BASE={reference.removeprefix("docker://")}
        FROM $BASE AS first
        COPY word /tmp/
        RUN tr a-z A-Z < /tmp/word > /loud
        FROM $BASE
        COPY --from=first /loud /opt/
        ENV GREETING="$FLAVOUR talk"
        RUN rm /usr/bin/tac
        """,
    )
    text = uses("image/Dockerfile", 'grep HELLO /opt/loud && test "$GREETING" = "small talk" && ! which tac')
    lab.write("image/word", "hello")
    run = lab.run(text)
    assert run.status == 0, run
    lab.write("image/word", "goodbye")
    assert lab.run(text).status == 1


@pytest.mark.heavy
def test_packages_are_installed_with_dnf(lab, reference):
    lab.copy("dnf", "image")
    (path := lab.folder / "image/Dockerfile").write_text(
        path.read_text().replace("debian:13", reference.removeprefix("docker://"))
    )
    run = lab.run(uses("image/Dockerfile", "greet", "packages: [greeter]"))
    assert run.status == 0, run
    assert run.results["images"][0]["packages"]["greeter:noarch"] == "1.2-3"
    assert lab.run(uses("image/Dockerfile", "greet", "packages: [greter]")).status == 2


@pytest.mark.heavy
def test_a_machine_without_mmdebstrap_gets_debian_from_a_registry(lab, reference):
    lab.write("mine.yaml", "suite: trixie\npackages: [hello]\ntools: [tree]")
    hide = 'mount --bind /dev/null "$(command -v mmdebstrap)" && exec "$@"'
    assert lab.run(uses("debian-13", "true")).status == 0
    lab.prefix = ["unshare", "--mount", "--map-root-user", "sh", "-c", hide, "sh"]
    lab.env["LAB_DEBIAN_IMAGE"] = reference.rpartition(":")[0]
    run = lab.run(uses("mine.yaml", "hello && tree"))
    assert run.status == 0, run
    assert "the Debian images start from docker://" in lab("doctor").stdout


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("podman", {}), pytest.param("docker", {"LAB_DOCKER_FILES": "copy"}, marks=pytest.mark.heavy)],
)
def test_a_scenario_has_the_same_outcomes_in_an_engine(lab, make_lab, engines, kind, settings):
    other = make_lab()
    for one in (lab, other):
        one.copy("hosts", ".")
    arguments = ("scenario.yaml", "--check", "sum", "--set", "SIZE=9")
    contained = lab.run(*arguments, "--runtime", "docker", env={"DOCKER_HOST": engines(kind), **settings})
    assert essence(contained) == essence(other.run(*arguments)), contained
    assert {target["runtime"] for target in contained.results["targets"].values()} == {"docker"}
    assert {path.stat().st_uid for path in contained.folder.rglob("*")} == {os.getuid()}


def test_a_docker_context_is_followed_and_a_killed_run_leaves_nothing(lab, engines):
    name = hashlib.sha256(b"mine").hexdigest()
    context = {"Name": "mine", "Metadata": {}, "Endpoints": {"docker": {"Host": engines("docker")}}}
    lab.write(f"docker/contexts/meta/{name}/meta.json", json.dumps(context))
    lab.write("docker/config.json", '{"currentContext": "mine"}')
    lab.env |= {"DOCKER_CONFIG": str(lab.folder / "docker"), "DOCKER_HOST": "", "LAB_RUNTIME": "docker"}
    mark = secrets.token_hex(6)
    lab.write("hang.yaml", uses("debian-13", f"sleep 600; echo {mark}"))
    engine = docker.APIClient(engines("docker"), version="auto")
    with lab.start("run", "hang.yaml") as child:
        wait_until(lambda: child.poll() or processes_naming(mark))
        (container,) = engine.containers()
        assert not engine.inspect_container(container["Id"])["HostConfig"]["Privileged"]
        child.kill()
    assert lab.run(uses("debian-13", "true")).status == 0
    wait_until(lambda: not engine.containers(all=True) and not processes_naming(mark), 30)


def test_an_engine_that_is_not_there_is_exit_3(lab):
    env = {"DOCKER_HOST": f"unix://{lab.folder}/none"}
    run = lab.run(uses("debian-13", "true"), "--runtime", "docker", env=env)
    assert run.status == 3 and "can't reach a container engine" in run.stderr
    assert lab("doctor", "--runtime", "docker", env=env).status == 3
