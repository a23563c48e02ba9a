"""What every other package needs: settings, errors and whole-or-nothing files."""
