"""What every layer needs: errors, threads, progress, settings, files and kernel tools."""
