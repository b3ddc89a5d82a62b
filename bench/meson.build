foreach folder : ['launch', 'compile', 'store']
  subdir(folder)
endforeach
