# Compiler and linker flags for every target.
include(CheckPIESupported)
check_pie_supported()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE CC_VERSION="${PROJECT_VERSION}")
add_compile_options(
    -g -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wcast-qual -Wstrict-prototypes
    -Wmissing-prototypes -Wimplicit-fallthrough -fstack-protector-strong -fstack-clash-protection
    -ffunction-sections -fdata-sections
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${PROJECT_BINARY_DIR}=build)
add_link_options(-Wl,-z,relro,-z,now,-z,noexecstack -Wl,--gc-sections -Wl,--as-needed)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_compile_options(-fcf-protection=full)
endif()
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    add_compile_options(-ftrivial-auto-var-init=zero)
else()
    # clang takes `{0}` for a forgotten field, and an owner that is only cleaned up for unused.
    add_compile_options(-Wno-missing-field-initializers -Wno-unused-variable)
endif()
# CMake would pad the search path with an empty entry, which the loader takes for the current folder.
set(CMAKE_SKIP_BUILD_RPATH ON)
if(CC_WERROR)
    add_compile_options(-Werror)
endif()

if(CC_SANITIZE OR CC_FUZZ)
    add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
elseif(CC_THREAD_SANITIZE)
    add_compile_options(-O1 -fsanitize=thread)
    add_link_options(-fsanitize=thread)
else()
    add_compile_options(-O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
endif()
if(CC_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()
