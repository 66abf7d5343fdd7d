import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor._values.clip import clip_text
from governor._values.masking import Masker

SECRET = "zq7zq8zq9zq0zq1zq2zq3"
ENCODED = base64.b64encode(random.Random(0).randbytes(30)).decode()
PREFIXES = ["sk-", "sk-or-v1-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-"]
PREFIXES += ["xoxb-", "AIza", "hf_", "npm_", "eyJhbGciOiJIUzI1NiJ9.e30.", "gsk_"]
FORMS = [
    *(f"found {prefix}% in it" for prefix in PREFIXES),
    "Authorization: Bearer %",
    "authorization: Basic %",
    "curl -H 'X-Api-Key: %' localhost",
    "sent bearer % along",
    "Cookie: theme=dark; sid=%",
    "postgres://admin:%@db/main",
    "redis://:%@cache:6379",
    "amqp://guest:zq@%@broker",
    "amqp://guest:zq/%@broker",
    "https://%@git.example/repo",
    "https://api.example/v1?page=2&key=%",
    "https://hooks.slack.com/services/T0/B0/%",
    '{"password": "%"}',
    '{"accessToken":"%","n":1}',
    '{"password": "two zq \\" words %"}',
    '{"api_keys": ["zq", "%"]}',
    '{"name": "DB_PASSWORD", "value": "%"}',
    "{'client_secret': '%'}",
    "- name: API_TOKEN\n  value: %",
    "password: zq horse %",
    "export OPENAI_API_KEY=%",
    "STRIPE_KEY='%'",
    "SECRET_KEY_BASE=%",
    "DB_PASS=zq&%",
    "PGPASSWORD=% psql",
    "Server=db;Pwd=%;",
    "aws_secret_access_key = %",
    'api_key: str = "%"',
    'os.environ["TOKEN"] = "%"',
    "password=SecretStr('%')",
    "ENV NPM_TOKEN %",
    "deploy --token %",
    "deploy --db-password=%",
    "deploy --api-key 'zq %'",
    "['deploy', '--password', '%']",
    "curl -u admin:% localhost",
    "mysql -u root -p% shop",
    "sshpass -p % ssh box",
    "machine box login me password %",
    "<password>%</password>",
    "CREATE USER me WITH PASSWORD '%'",
    "The password is %",
    "\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K=%",
    '\x1b[34;1m"password"\x1b[0m\x1b[1m:\x1b[0m \x1b[32m"%"\x1b[0m',
    "password: |\n  %",
    "db:\n  secret: >-\n    zq\n\n    %\n  port: 1",
    "db:\n  password:\n    %",
    "[('x-api-key', '%')]",
    "[(b'host', b'a'), (b'authorization', b'Basic %')]",
    'monkeypatch.setenv("API_KEY", "%")',
    "define(\n  'DB_PASSWORD',\n  '%'\n);",
    '<add key="ApiKey" value="%"/>',
    "| API_KEY | % |",
    "DB_PASSWORD     %",
    "aws configure set aws_secret_access_key %",
    "git config --global user.password %",
    "gh secret set DEPLOY_TOKEN --body %",
    "set -gx OPENAI_API_KEY %",
    "redis-cli -h cache -a % ping",
    "['redis-cli', '-a', '%', 'ping']",
    "requirepass %",
    "AUTH %",
    "mongosh -u root -p %",
    "sqlcmd -S db -U sa -P %",
    "unzip -P % a.zip",
    "ldapsearch -x -w %",
    "openssl rsa -passin pass:%",
    "keytool -list -storepass %",
    "htpasswd -cb users me %",
    "vault login %",
    "echo % | docker login -u me --password-stdin",
    "curl -uadmin:% localhost",
    "root:%@tcp(db:3306)/shop",
    "redis:/:%@cache:6379",
    "-----BEGIN RSA PRIVATE KEY-----\n%\nzq\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\nzq\n%",
    "%\nzq\n-----END PRIVATE KEY-----",
]


def mask(text):
    return Masker().text(text)


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_hidden_in_plain_text_and_inside_json(form):
    text = form.replace("%", SECRET)
    assert "zq" not in mask(text)
    assert "zq" not in mask(json.dumps({"output": f"first line\n{text}"}))


@pytest.mark.parametrize("key", [ENCODED, "AKIA" + "ZQ7" * 5 + "A"])
def test_a_key_is_hidden_without_a_name(key):
    assert mask(f"use {key} here") == "use [secret-1] here"


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 4096, "tokenizer": "bpe", "key": "name", "token": null}',
        "FAILED tests/test_auth.py::test_login - AssertionError: 3 passed, 1 failed",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 Author: Ada",
        "/Users/Ada/Projects/BillingService/src/main/java/InvoiceController2.java",
        "http://localhost:8080/@scope/package and git@host:team/repo.git",
        "pip install task-runner-extras flask-sqlalchemy && mkdir -p build",
        "if token == expected: the bearer of the token is unknown",
        "Password:\nPermission denied",
        "if not token:\n    raise Missing",
        "set OPENROUTER_API_KEY in your shell",
        '{"field": "password", "type": "text"}',
        "\x1b[32m3 passed\x1b[0m; git commit -a -m done; ls -P; python:3.12@sha256:12ab",
        "def get_token  (self), add token refresh to the client",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_masks_tell_different_secrets_apart():
    masked = mask("page_token=aa page_token=bb page_token=aa")
    assert masked == "page_token=[secret-1] page_token=[secret-2] page_token=[secret-1]"


def test_values_are_hidden_by_their_place():
    value = {
        "Password": 1234,
        "credentials": {"user": "me", "pin": "zq"},
        "argv": ["deploy", "--token", "zq", "--region", "north"],
        "headers": [["X-Api-Key", "zq"]],
        "env": [{"name": "DB_PASSWORD", "value": "zq"}],
        "auth": False,
    }
    assert Masker().value(value) == {
        "Password": "[secret-1]",
        "credentials": "[secret-2]",
        "argv": ["deploy", "--token", "[secret-3]", "--region", "north"],
        "headers": [["X-Api-Key", "[secret-3]"]],
        "env": [{"name": "DB_PASSWORD", "value": "[secret-3]"}],
        "auth": False,
    }


@pytest.mark.parametrize(
    "value",
    [
        ["redis-cli", "-a", "zq", "ping"],
        ["curl", "-u", "me:zq", "localhost"],
        ["aws", "configure", "set", "aws_secret_access_key", "zq"],
        {"Name": "API_KEY", "Value": "zq"},
        {"ParameterKey": "DbPassword", "ParameterValue": "zq"},
    ],
)
def test_a_secret_is_known_by_the_values_beside_it(value):
    masked = json.dumps(Masker().value(value))
    assert "zq" not in masked
    assert masked.count("[secret-") == 1


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.sampled_from(FORMS), st.integers(1, 90), st.booleans())
def test_an_earlier_cut_exposes_no_part_of_a_secret(form, kept, in_head):
    text, filler = form.replace("%", SECRET), "plain words\n" * 40
    text = f"{filler}{text}\n{filler}"
    half = len(filler) + kept
    text = text + filler * 3 if in_head else filler * 3 + text
    assert "zq" not in mask(clip_text(text, 2 * half))
