"""The Dockerfile, compose and Kubernetes files: valid, and in step with the server."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tensorwire import __version__
from tensorwire.settings import PREFIX, Settings
from tests.server import clean_environment

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / "build/deploy-tools/bin"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
NGINX = (ROOT / "deploy/nginx.conf").read_text()
DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}
# The lame duck, a request's compute, and a margin for its body and reply.
DRAIN_S = 1 + DEFAULTS["deadline_s"] + DEFAULTS["read_timeout_s"]


def run(*command, **variables):
    env = clean_environment() | variables
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)


def output(*command, **variables):
    result = run(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compose_command(file):
    program = TOOLS / "docker-compose"
    return program, "--env-file", os.devnull, "-f", file, "config", "--format", "json"


def compose(file, **variables):
    return json.loads(output(*compose_command(file), **variables))["services"]


def assert_settings_exist(variables):
    assert {name for name in variables if not name.startswith("AWS_")} <= {
        PREFIX + name.upper() for name in DEFAULTS
    }


def assert_confined(service):
    assert service["read_only"]
    assert service["cap_drop"] == ["ALL"]
    assert int(service["mem_limit"]) > 0
    minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", service["stop_grace_period"]).groups()
    assert 60 * int(minutes) + int(seconds) >= DRAIN_S
    assert_settings_exist(service.get("environment", ()))


def published(service):
    return [(port["host_ip"], port["published"], port["target"]) for port in service["ports"]]


def test_the_dockerfile_passes_hadolint_and_opens_nothing():
    assert output("hadolint", "Dockerfile") == ""
    assert "ALLOW_ANONYMOUS" not in DOCKERFILE


def test_a_checkout_for_windows_keeps_the_line_ends(tmp_path):
    files = output("git", "ls-files", "Dockerfile", "deploy").split()
    output("git", "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/", *files)
    assert "deploy/image/entrypoint" in files
    assert [name for name in files if b"\r" in (tmp_path / name).read_bytes()] == []


def test_compose_serves_on_loopback_only():
    (service,) = compose("docker-compose.yml").values()
    assert_confined(service)
    assert published(service) == [("127.0.0.1", "8000", DEFAULTS["port"])]
    assert service["build"]["context"] == str(ROOT)


def test_compose_passes_keys_on_only_if_there_are_some():
    name = "TENSORWIRE_API_KEYS"
    # An empty value would stop start-up.
    assert compose("docker-compose.yml")["tensorwire"]["environment"].get(name) is None
    assert compose("docker-compose.yml", **{name: "k"})["tensorwire"]["environment"][name] == "k"


def test_replicas_are_reached_only_through_nginx():
    services = compose("deploy/compose.yml", TENSORWIRE_API_KEYS="k", REPLICAS="5")
    replicas, nginx = services["tensorwire"], services["nginx"]
    assert_confined(replicas)
    assert_confined(nginx)
    assert replicas["deploy"]["replicas"] == 5
    assert {n: v for n, v in replicas["environment"].items() if v is not None} == {
        "TENSORWIRE_API_KEYS": "k"
    }
    assert "ports" not in replicas
    assert f"server tensorwire:{DEFAULTS['port']} " in NGINX
    assert published(nginx) == [("127.0.0.1", "8000", int(re.search(r"listen (\d+)", NGINX)[1]))]
    assert nginx["build"]["context"] == str(ROOT / "deploy")
    copied = f"COPY --chmod=644 nginx.conf {nginx['entrypoint'][-1]}"
    assert copied in nginx["build"]["dockerfile_inline"]


def test_one_container_stores_in_a_named_volume_and_the_image_nowhere():
    service = compose("docker-compose.yml")["tensorwire"]
    (volume,) = service["volumes"]
    assert (volume["type"], volume["source"]) == ("volume", "store")
    assert volume["target"] == service["environment"]["TENSORWIRE_STORE"]
    assert volume["target"] in re.search(r"RUN install -d .*-o 10001 .*", DOCKERFILE)[0].split()
    assert 'ENV TENSORWIRE_STORE="" ' in DOCKERFILE


def test_replicas_share_a_bucket_and_have_a_cache_each(pod):
    bucket = {"TENSORWIRE_STORE": "s3://b/p", "AWS_ACCESS_KEY_ID": "i", "AWS_ENDPOINT_URL": "u"}
    replicas = compose("deploy/compose.yml", TENSORWIRE_API_KEYS="k", **bucket)["tensorwire"]
    assert replicas["environment"].items() >= bucket.items()
    cache = re.search(r"TENSORWIRE_STORE_CACHE=(\S+)", DOCKERFILE)[1]
    assert [(each["target"], each.get("source")) for each in replicas["volumes"]] == [(cache, None)]
    (container,) = pod["containers"]
    (mount,) = [each for each in container["volumeMounts"] if each["mountPath"] == cache]
    (volume,) = [each for each in pod["volumes"] if each["name"] == mount["name"]]
    assert (
        int(volume["emptyDir"]["sizeLimit"].removesuffix("Gi")) << 30
        > DEFAULTS["store_cache_bytes"]
    )
    assert container["envFrom"] == [{"secretRef": {"name": "tensorwire-store", "optional": True}}]


def test_replicas_need_keys():
    result = run(*compose_command("deploy/compose.yml"))
    assert result.returncode != 0
    assert "TENSORWIRE_API_KEYS" in result.stderr


def test_nginx_waits_for_the_servers_deadline():
    assert int(re.search(r"proxy_read_timeout (\d+)s", NGINX)[1]) > DEFAULTS["deadline_s"]


@pytest.fixture(scope="module")
def rendered():
    return output(TOOLS / "kustomize", "build", "deploy/kubernetes")


@pytest.fixture(scope="module")
def objects(rendered):
    return {each["kind"]: each for each in yaml.safe_load_all(rendered)}


@pytest.fixture(scope="module")
def pod(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def test_the_manifests_fit_the_kubernetes_schemas(rendered, objects, tmp_path):
    assert objects.keys() == {
        "Deployment",
        "HorizontalPodAutoscaler",
        "PodDisruptionBudget",
        "Service",
    }
    (tmp_path / "all.yaml").write_text(rendered)
    report = output("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    # An unknown kind or API version is only a warning.
    assert report.count("INFO") == len(objects), report


def test_the_objects_refer_to_each_other(objects, pod):
    deployment = objects["Deployment"]
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert objects["Service"]["spec"]["selector"] == labels
    assert deployment["spec"]["selector"]["matchLabels"] == labels
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert (scaled["kind"], scaled["name"]) == ("Deployment", deployment["metadata"]["name"])
    assert "replicas" not in deployment["spec"]
    (container,) = pod["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports[objects["Service"]["spec"]["ports"][0]["targetPort"]] == DEFAULTS["port"]
    assert container["image"].endswith(f":{__version__}")


def test_the_pod_is_confined_probed_and_given_time_to_drain(pod):
    (container,) = pod["containers"]
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    paths = json.loads((ROOT / "openapi/openapi.json").read_text())["paths"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["path"] in paths
    _, pause = container["lifecycle"]["preStop"]["exec"]["command"]
    assert pod["terminationGracePeriodSeconds"] >= int(pause) + DRAIN_S


def test_the_keys_come_from_a_secret(pod):
    (container,) = pod["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    assert_settings_exist(variables)
    mount, volume = container["volumeMounts"][0], pod["volumes"][0]
    assert mount["name"] == volume["name"]
    file = f"{mount['mountPath']}/{volume['secret']['items'][0]['path']}"
    assert variables == {"TENSORWIRE_API_KEYS_FILE": file}
