"""Small tools that every layer uses: checks, threads, dense algebra, progress and saving."""
