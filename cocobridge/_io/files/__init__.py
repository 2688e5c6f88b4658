"""Files, folders and the general formats that readers share: JSON, lines, XML, YAML and pickles."""
