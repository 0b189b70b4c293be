"""One HTML page on a problem: its derivation, its spectrum and its rates, and its bounds against simulation.

The package has no mathematics of its own. Read `writing` first, which has the public function `report`. `findings` asks
the other packages for each part of the page, and records why a part is missing. `comparison` groups each simulated
quantity with its bounds, and `page` fills in the template page.html.
"""
