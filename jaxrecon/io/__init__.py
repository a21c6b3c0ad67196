"""Files in, labelled arrays out. Whatever is wrong with a file raises `InputError`."""
