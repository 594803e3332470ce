# The host code under sanitizers, for tests/sanitize.

if(LOCKSTEP_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${LOCKSTEP_SANITIZE};-fno-sanitize-recover=all>"
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fno-omit-frame-pointer;-g1;-D_GLIBCXX_ASSERTIONS>")
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZE})
endif()
