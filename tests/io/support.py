def counts(data):
    """Each row's votes for each class."""
    return data.annotations.counts().toarray().tolist()
