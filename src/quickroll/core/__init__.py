"""Records, errors and the interfaces between the other packages."""
