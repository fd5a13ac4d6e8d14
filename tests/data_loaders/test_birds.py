import data_loaders


def test_birds_has_its_published_size(real_data):
    data = data_loaders.load("birds", real_data)
    assert (data.bags.instances.shape, data.labels.shape) == ((2062, 38), (257, 19))
    assert data.labels.any(axis=0).all()
    assert "BRCR" in data.label_names
