cmake_minimum_required(VERSION 3.22)
project(cvlearnedkp LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(csrc)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wall> $<$<COMPILE_LANGUAGE:CXX>:-Wextra>)

file(GLOB core_sources CONFIGURE_DEPENDS csrc/*.cpp csrc/bindings/*.cpp)
file(GLOB vector_sources CONFIGURE_DEPENDS csrc/vector/*.cpp)

# NO_EXTRAS turns off link-time optimisation, which could mix the instruction sets.
pybind11_add_module(_kernels NO_EXTRAS ${core_sources})
target_link_libraries(_kernels PRIVATE Threads::Threads)

# Compiles csrc/vector/ once more, for one value of cvlearnedkp::Isa.
function(add_instruction_set isa)
  add_library(vector_${isa} OBJECT ${vector_sources})
  target_compile_definitions(vector_${isa} PRIVATE CVLEARNEDKP_ISA=${isa})
  target_compile_options(vector_${isa} PRIVATE -fno-math-errno -fno-trapping-math -Wno-psabi ${ARGN})
  target_link_libraries(_kernels PRIVATE vector_${isa})
endfunction()

add_instruction_set(kPortable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(kAvx2 -mavx2 -mfma)
  add_instruction_set(kAvx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()

install(TARGETS _kernels DESTINATION cvlearnedkp)
