"""schema_faults.py SCHEMA FILE...: prints, as JSON, where each file breaks the schema.

A program of its own, since the jsonschema package may belong to another Python than the tests'.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema, *documents = (json.loads(Path(name).read_bytes()) for name in sys.argv[1:])
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)


def faults_of(errors):
    for error in errors:
        yield from faults_of(error.context)
        yield f"{'.'.join(map(str, error.absolute_path))}: {error.message[-200:]}"


print(json.dumps([list(faults_of(validator.iter_errors(document))) for document in documents]))
