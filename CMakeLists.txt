cmake_minimum_required(VERSION 3.22)
project(cvlearnedkp LANGUAGES CXX)

set(CVLEARNEDKP_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
option(CVLEARNEDKP_STRICT "Treat warnings and register spills as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
if(CVLEARNEDKP_STRICT)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS csrc/*.cpp csrc/cuda/serial.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
file(GLOB vector_sources CONFIGURE_DEPENDS csrc/vector/*.cpp)

if(NOT CVLEARNEDKP_CUDA STREQUAL "OFF")
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # The last also has PTX, which the driver compiles for later cards.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90)
  endif()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9]+)" nvcc_release "${nvcc_banner}")
  set(nvcc_major ${CMAKE_MATCH_1})
endif()
if(nvcc_major GREATER_EQUAL 12 AND NOT CVLEARNEDKP_CUDA STREQUAL "OFF")
  # The runtime is linked statically and loads the driver on first use, so the module imports
  # on a machine that has neither.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  list(APPEND core_sources csrc/cuda/gpu.cu)
  set(cuda_options --threads=0 -Xcompiler=-fvisibility=hidden)
  if(CVLEARNEDKP_STRICT)
    list(APPEND cuda_options --Werror=all-warnings -Xptxas=--warn-on-spills -Xptxas=--warning-as-error)
  endif()
  set_source_files_properties(csrc/cuda/gpu.cu PROPERTIES COMPILE_OPTIONS "${cuda_options}")
elseif(CVLEARNEDKP_CUDA STREQUAL "ON")
  message(FATAL_ERROR "CVLEARNEDKP_CUDA is ON, but nvcc 12 or later was not found")
else()
  list(APPEND core_sources csrc/cuda/absent.cpp)
endif()

# NO_EXTRAS turns off link-time optimisation, which could mix the instruction sets.
pybind11_add_module(_kernels NO_EXTRAS ${core_sources} ${binding_sources})
target_link_libraries(_kernels PRIVATE Threads::Threads)

# pybind11's templates take longer to compile than the kernels, so the bindings share one copy.
set_target_properties(_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)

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
