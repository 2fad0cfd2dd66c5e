# tpm2-tss as the targets tss2::mu, tss2::esys, tss2::rc and tss2::tctildr. The system's copy is
# preferred to the one that ci/unpack-packages leaves in the user's cache.
include_guard(GLOBAL)

if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(tss2_unpacked $ENV{HOME}/.cache/cc-sandbox/unpack/usr)
else()
    set(tss2_unpacked $ENV{XDG_CACHE_HOME}/cc-sandbox/unpack/usr)
endif()

unset(TSS2_UNPACKED_FOLDER CACHE)
find_path(TSS2_INCLUDE_DIR tss2/tss2_mu.h PATHS ${tss2_unpacked}/include)
foreach(part mu esys rc tctildr)
    find_library(TSS2_${part}_LIBRARY tss2-${part}
                 PATHS ${tss2_unpacked}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
    if(NOT TSS2_INCLUDE_DIR OR NOT TSS2_${part}_LIBRARY)
        message(FATAL_ERROR "tss2-${part} is missing: install libtss2-dev, or run ci/unpack-packages")
    endif()
    add_library(tss2::${part} SHARED IMPORTED GLOBAL)
    set_target_properties(tss2::${part} PROPERTIES
        IMPORTED_LOCATION ${TSS2_${part}_LIBRARY}
        INTERFACE_INCLUDE_DIRECTORIES ${TSS2_INCLUDE_DIR})

    cmake_path(GET TSS2_${part}_LIBRARY PARENT_PATH tss2_folder)
    cmake_path(IS_PREFIX tss2_unpacked ${tss2_folder} NORMALIZE tss2_is_unpacked)
    if(tss2_is_unpacked)
        set(TSS2_UNPACKED_FOLDER ${tss2_folder} CACHE INTERNAL "")
        # DT_RPATH, unlike DT_RUNPATH, also serves what these libraries link and load themselves.
        target_link_options(tss2::${part} INTERFACE
                            "LINKER:--disable-new-dtags,-rpath,${tss2_folder}")
    endif()
endforeach()
