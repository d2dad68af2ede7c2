"""What the readers of other tools' files share: finding files, recognising them, and making runs."""
