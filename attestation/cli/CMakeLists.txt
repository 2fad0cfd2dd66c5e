target_sources(cc-verify PRIVATE
    bench.c
    file_commands.c
    inputs.c
    main.c
    manifest.c
    measure.c
    options.c
    show.c
    verify.c
)
