"""Where one run goes wrong."""
