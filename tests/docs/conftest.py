from tests.reports.conftest import chromium, visit  # noqa: F401
