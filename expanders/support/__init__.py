"""What every layer needs: errors, the log, files and near-miss names."""
