test('text_encodings', executable('encodings', 'encodings.c', dependencies: source_rig), kwargs: no_driver,
  suite: ['text', 'any_toolkit'])

fuzzers += {'text': files('fuzz_text.c')}
