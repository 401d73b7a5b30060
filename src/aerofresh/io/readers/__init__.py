"""Device files, logs and maps, as people have them.

Every reader starts at `files`, which opens a folder or an archive and tells each file's format from its first bytes.

A table
    1. `formats` reads each file into a `table.Table`, be it text, `workbooks`, JSON `records` or points.
    2. `devices` or `logs` chooses its columns, by their `headings` and by the `ids` that they hold.
    3. The values are parsed: a device file's row by row (`cells`, `positions`), and a log's, of which there may be
       millions, column by column in Arrow (`columns`, `time_columns`, `times`, `zones`).
    4. `table.Problems` gathers all that is wrong into one message.
A vector map
    `features` reads GeoJSON, `kml` and GDAL's formats into shapes with properties. For devices, the points become a
    table. For buildings (`footprints`) and keep-out zones (`maps`), the shapes are projected to the site's metres.
    `census` refuses a map that is too large before it is parsed.
A raster
    `rasters` opens it with GDAL, and `terrain` draws it on the site's grid, which `maps` lays out.
"""
