"""Small FHIR resources, in the shape of the MII's."""

import json
from xml.sax.saxutils import quoteattr

from ledger_core.rules.forms import mii_code

NUMBERS = "https://hospital.example/patients"


def rule(kind, *codes, start=None, end=None, **more):
    period = {name: day for name, day in {"start": start, "end": end}.items() if day}
    concepts = [{"coding": [{"code": mii_code(c) if isinstance(c, int) else c}]} for c in codes]
    fields = {"type": kind, "period": period, "code": concepts, **more}
    return {name: value for name, value in fields.items() if value}


def consent(patient, signed, *rules, **more):
    fields = {
        "resourceType": "Consent",
        "status": "active",
        "scope": {"coding": [{"code": "research"}]},
        "patient": {"reference": f"Patient/{patient}"} if isinstance(patient, str) else patient,
        "dateTime": signed,
        "provision": rule("deny", start=signed, provision=list(rules)),
        **more,
    }
    return {name: value for name, value in fields.items() if value is not None}


def grant(patient, signed="2020-01-01", **more):
    return consent(patient, signed, rule("permit", 1), **more)


def withdrawal(patient, signed="2022-01-01", **more):
    return consent(patient, signed, rule("deny", 1), **more)


def patient(resource_id, *numbers, system=NUMBERS):
    identifiers = [{"system": system, "value": number} for number in numbers]
    return {"resourceType": "Patient", "id": resource_id, "identifier": identifiers}


def bundle(*resources):
    entries = [each if "resource" in each else {"resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


def ndjson(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def xml(value, name=None):
    if isinstance(value, list):
        return "".join(xml(item, name) for item in value)
    if isinstance(value, str):
        return f"<{name} value={quoteattr(value)}/>"
    inner = "".join(xml(item, key) for key, item in value.items() if key != "resourceType")
    if kind := value.get("resourceType"):
        inner = f'<{kind} xmlns="http://hl7.org/fhir">{inner}</{kind}>'
    return f"<{name}>{inner}</{name}>" if name else inner


def import_fhir(hospital, content, *options, name="consents.json", expect=0):
    """A list stands for a bundle of its resources."""
    if isinstance(content, list | dict):
        content = json.dumps(bundle(*content) if isinstance(content, list) else content, indent=1)
    file = hospital.file(name, content)
    arguments = ("consents", "import", file, "--form", "mii", "--json", *options)
    outcome = hospital(*arguments, expect=expect)
    return outcome.err if expect else outcome.json


def reasons(hospital, *patients, options=()):
    return [hospital.reason(each, *options, form="mii") for each in patients]
