"""The commands that look after run folders and the artifact store."""
