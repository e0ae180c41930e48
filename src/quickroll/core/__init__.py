"""Settings, records, errors and the interfaces between the other packages."""
