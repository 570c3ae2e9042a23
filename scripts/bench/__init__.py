"""Each path beside its fastest peer. Run `make bench`, or `make bench ONLY="sift forest"`."""
