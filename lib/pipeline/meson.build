lib_sources += files('builders.c', 'diagnosis.c', 'job.c', 'pipeline.c', 'queue.c', 'recipe.c', 'work.c')
