"""Checks the broker's replies against its OpenAPI document."""
import functools
import json
import re
import subprocess

import jsonschema

from link_client import BIN

METHODS = ("get", "put", "post", "patch", "delete", "head")


@functools.cache
def document():
    return json.loads(subprocess.run([BIN / "cc-broker", "openapi"], check=True,
                                     stdout=subprocess.PIPE).stdout)


def operations():
    """Each (METHOD, path template, operation)."""
    return [(method.upper(), template, item[method])
            for template, item in document()["paths"].items()
            for method in METHODS if method in item]


def follow(node):
    while "$ref" in node:
        node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], document())
    return node


def validate(instance, schema):
    jsonschema.Draft202012Validator(
        {"components": document()["components"], "allOf": [schema]}).validate(instance)


def find(method, path):
    def fits(template):
        return re.fullmatch(re.sub(r"\\\{.*?\}", "[^/]+", re.escape(template)), path.split("?")[0])
    found = [(template.count("{"), operation) for known, template, operation in operations()
             if known == method and fits(template)]
    return min(found, key=lambda pair: pair[0])[1] if found else None


def check_reply(method, path, status, content_type, body):
    """Raises unless the document allows this reply. A guest's own replies are not for it."""
    operation = find(method, path)
    responses = operation["responses"] if operation else {}
    response = responses.get(str(status))
    if response is None:
        assert status >= 400, f"OpenAPI has no status {status} for {method} {path}"
        response = responses.get("default", {"$ref": "#/components/responses/RpcError"})
    content = follow(response).get("content", {})
    if not body:
        return
    media = (content_type or "").split(";")[0]
    assert media in content or "*/*" in content, f"OpenAPI has no {media} for {method} {path}"
    if media == "application/json" and "schema" in content.get(media, {}):
        validate(json.loads(body), content[media]["schema"])
