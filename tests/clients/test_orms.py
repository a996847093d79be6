"""Runs the tests of the ORMs of Node.js, Ruby and PHP. Django's are in test_django_orm.py."""

from pathlib import Path

import pytest
from test_languages import TESTS, run

SCRIPTS = [
    "node/knex.test.js",
    "node/prisma.test.js",
    "node/sequelize.test.js",
    "node/typeorm.test.js",
    "php/eloquent_test.php",
    "ruby/active_record_test.rb",
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_orm(server, script):
    run([Path(script).parent.name, f"{TESTS}/{script}"], {"JOBWIRE_URL": server.url})
