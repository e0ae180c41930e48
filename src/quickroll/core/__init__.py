"""Settings, records, errors, hardware facts and the interfaces between the other packages."""
