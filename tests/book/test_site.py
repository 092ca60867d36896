"""The built site, opened from disk in Chromium with the network off."""

import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest
from browser import chromium, visit

import sepnb

MAX_PAGE_BYTES = 3_000_000
INTERACTIVE = {"two-layers", "random-weights", "hebb", "cnn"}

UNFOLD = """() => {
    document.querySelectorAll(".toggle-hidden").forEach(e => e.classList.remove("toggle-hidden"));
    document.querySelectorAll("article details").forEach(e => e.open = true);
}"""
# MathJax shows an unknown command in red and other faults as an merror.
BAD_FORMULAS = """() => [...document.querySelectorAll("article .math")]
    .filter(e => !e.querySelector("mjx-math")
        || e.querySelector("mjx-merror, [style*='color: red']"))
    .map(e => e.textContent)"""
PROSE = """() => {
    const article = document.querySelector("article").cloneNode(true);
    article.querySelectorAll("pre, code, script, style, .math").forEach(e => e.remove());
    return article.textContent;
}"""
UNRENDERED = re.compile(r"\$\$|\$\S[^$\n]*\S\$|\$\w\$|\\[a-zA-Z]{2,}|\{[a-z:]+\}|np\.\w+64\(|```")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def phone(browser):
    """A 390 px page that fails the test on any outside request, failed request or error."""
    context = browser.new_context(viewport={"width": 390, "height": 844}, offline=True)
    page, faults = context.new_page(), []
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    page.on("requestfailed", lambda request: faults.append(f"failed: {request.url}"))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    yield page
    context.close()
    assert faults == []


def local(url):
    return Path(url2pathname(urlsplit(url).path))


@cache
def anchors(path):
    return {"", *re.findall(r'\bid="([^"]*)"', path.read_text(encoding="utf-8", errors="ignore"))}


def broken_links(page):
    links = page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
    return sorted(
        url
        for url in set(links)
        if url.startswith("file:")
        and not (local(url).is_file() and unquote(urlsplit(url).fragment) in anchors(local(url)))
    )


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_chapter(site, phone, chapter):
    path = site / f"{chapter}.html"
    visit(phone, path.as_uri())
    phone.evaluate(UNFOLD)
    images = phone.eval_on_selector_all(
        "article img",
        """images => images.map(i => ({src: i.src, alt: i.alt, loaded: i.naturalWidth > 0,
            caption: !!i.closest("figure")?.querySelector("figcaption")}))""",
    )
    files = {local(image["src"]) for image in images if image["src"].startswith("file:")}
    faults = {
        "broken links": broken_links(phone),
        "bad formulas": phone.evaluate(BAD_FORMULAS),
        "unrendered markup": UNRENDERED.findall(phone.evaluate(PROSE)),
        "scrolls sideways": scrolls_sideways(phone),
        "images not loaded, or with no caption or alt text": [
            number
            for number, image in enumerate(images, 1)
            if not (image["loaded"] and image["caption"] and "_images/" not in image["alt"])
        ],
    }
    assert {name: found for name, found in faults.items() if found} == {}
    assert sum(file.stat().st_size for file in {path, *files}) <= MAX_PAGE_BYTES

    figures = phone.locator(".sepnb-explore").all()
    assert figures or path.stem not in INTERACTIVE
    for figure in figures:
        for slider in figure.locator("input").all():
            before = figure.locator("img").screenshot()
            at_end = slider.input_value() == slider.get_attribute("max")
            slider.press("Home" if at_end else "End")
            figure.locator("img").evaluate("image => image.decode()")
            assert figure.locator("img").screenshot() != before


@pytest.mark.parametrize("name", ["genindex", "search"])
def test_generated_page(site, phone, name):
    visit(phone, (site / f"{name}.html").as_uri())
    assert broken_links(phone) == []
    assert not scrolls_sideways(phone)


def test_front_page_leads_to_the_overview(site, phone):
    phone.goto((site / "index.html").as_uri(), wait_until="commit")
    phone.wait_for_url("**/chapters/overview.html")
    assert phone.locator("article h1").count() == 1


def test_search_finds_a_chapter(site, phone):
    visit(phone, (site / "search.html").as_uri() + "?q=Hebb")
    hit = phone.locator("#search-results a[href*='hebb.html']").first
    assert "Hebb" in hit.text_content()


def test_api_page_has_every_public_name_and_all_that_the_chapters_import(site, root):
    modules = [sepnb] + [
        import_module(f"sepnb.{found.name}")
        for found in pkgutil.iter_modules(sepnb.__path__)
        if found.name != "cli" and not found.name.startswith("_")
    ]
    public = {name for module in modules for name in getattr(module, "__all__", [])}
    text = "\n".join(path.read_text("utf-8") for path in root.glob("chapters/*.md"))
    imported = re.findall(r"^from sepnb\S* import (\([^)]*\)|.*)", text, re.M)
    public |= set(re.findall(r"\w+", " ".join(imported)))
    listed = {anchor.split(".")[-1] for anchor in anchors(site / "chapters" / "api.html")}
    assert public - listed == set()
